# Customers with a tenure and a flag. Run it with: churncast run configs/durations.yaml
# It also shows the settings that otherwise follow the data. Paths are relative to this file.

data:
  source: data/durations.csv      # made by: churncast simulate --rows 1500 --seed 2 --durations
  id: customer_id
  durations:
    duration: tenure              # until leaving, or until now
    event: churned                # yes/no, true/false or 1/0
    unit: days
  features: [plan, channel, seats, monthly_fee, age, first_week_logins, signup_rating]

intervals: [30, 60, 120, 240, 364, 365, 730]  # a grid of your own; the default is about 24 quantiles
buckets: [60, 240, 365]

model: {members: 4, hidden: [32]}
training: {epochs: 50, batch_size: 64, early_stopping: true}

output: ../runs/durations
