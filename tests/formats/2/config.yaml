data:
  source: customers.csv
  id: customer_id
  transactions: {time: date, amount: amount, window: 120, step: 120}
intervals: [30, 120]
model: {members: 2, hidden: [4], ramps: 0}
training: {epochs: 20}
promotions: {source: offers.csv, outcome: spend, treatment: offer, discount: 1}
output: .
