# A shop's log, from `churncast simulate --transactions --rows 300`.
data:
  source: data/transactions.csv
  id: customer_id
  transactions:
    time: date
    amount: amount  # negative for a return
    window: 90      # the days of silence that count as churn; see `churncast windows`
model: {members: 4}
decision:
  value: recent_spend * 0.3  # a margin on what they have lately spent
  cost: 2
  save_rate: 0.2
output: ../runs/transactions
