data:
  source: customers.csv
  id: customer_id
  subscriptions: {start: start_date, end: end_date, active: active, cause: end_reason}
intervals: [30, 120, 365]
model: {members: 2, hidden: [4], ramps: 0}
training: {epochs: 20}
promotions: {source: offers.csv, outcome: spend, treatment: offer, discount: 1}
output: .
