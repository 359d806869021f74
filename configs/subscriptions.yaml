# Customers with start and end dates. Run it with: churncast run configs/subscriptions.yaml
# Only data.source, start and end are required. Paths are relative to this file.

data:
  source: data/subscriptions.csv  # made by: churncast simulate --rows 1500 --seed 1
  id: customer_id                 # all of a customer's rows stay in one split
  subscriptions:
    start: start_date
    end: end_date                 # empty for those who have not left
    active: active                # checked against the end date
    as_of: 2025-12-31             # the day on which the data was taken
  exclude: [city]                 # every other usable column is a feature

buckets: [60, 120, 180, 240]      # days; the classes are 0-60, ..., 180-240 and 240+
horizons: [30, 90]                # gives survival_30, churn_30, survival_90 and churn_90
threshold: 0.5                    # a customer's bucket is where their curve falls to this

split: {validation: 0.15, test: 0.15}
seed: 0
output: ../runs/subscriptions
