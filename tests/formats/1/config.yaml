data:
  source: customers.csv
  id: customer_id
  subscriptions: {start: start_date, end: end_date, active: active}
  features: [plan, seats, signup_rating]
intervals: [90, 365]
model: {members: 2, hidden: [4]}
training: {epochs: 20}
output: .
