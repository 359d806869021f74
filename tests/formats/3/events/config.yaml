data:
  source: customers.parquet
  id: customer_id
  subscriptions: {start: start_date, end: end_date, as_of: 2025-12-31}
  events:
    invoices: {source: invoices.parquet, time: invoice_date}
split: {validation: 0, test: 0}
horizons: [30, 90]
model: {members: 2, hidden: [4]}
training: {epochs: 20}
output: .
