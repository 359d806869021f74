# Eight weeks of random offers, from `churncast simulate --promotions --rows 200`.
promotions:
  source: data/promotions.csv
  id: customer_id
  outcome: spend
  discount: discount  # a row is treated where this is above 0
  features: []
  # period: week      # adds each customer's own ROI, which needs the `bayes` extra
output: ../runs/promotions
