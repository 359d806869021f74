# Visitors in BigQuery's public Google Analytics sample. It needs a Google Cloud project:
#   churncast run configs/google_analytics.yaml --set cloud.project=YOUR_PROJECT
#
# The sample has no subscriptions. THE START, END AND ACTIVE FIELDS ARE MADE UP by the query, so
# this shows the plumbing and says nothing about these visitors. Put your own fields in their place.

data:
  query: |
    WITH visitors AS (
      SELECT
        fullVisitorId AS visitor_id,
        MIN(channelGrouping) AS channel,
        MIN(device.deviceCategory) AS device_category,
        MIN(geoNetwork.continent) AS continent,
        COUNT(*) AS visits,
        SUM(totals.pageviews) AS page_views,
        SUM(totals.timeOnSite) AS seconds_on_site
      FROM `bigquery-public-data.google_analytics_sample.ga_sessions_20170801`
      GROUP BY fullVisitorId
    ),
    made_up AS (
      SELECT
        *,
        ABS(MOD(FARM_FINGERPRINT(CONCAT('start', visitor_id)), 365)) AS days_ago,
        ABS(MOD(FARM_FINGERPRINT(CONCAT('stay', visitor_id)), 500)) AS stay
      FROM visitors
    )
    SELECT
      visitor_id, channel, device_category, continent, visits, page_views, seconds_on_site,
      DATE_SUB(@as_of, INTERVAL days_ago DAY) AS start_date,
      IF(stay > days_ago, NULL, DATE_SUB(@as_of, INTERVAL (days_ago - stay) DAY)) AS end_date,
      stay > days_ago AS active
    FROM made_up
  parameters: {as_of: 2017-08-01}
  maximum_bytes_billed: 1000000000
  id: visitor_id
  subscriptions: {start: start_date, end: end_date, active: active, as_of: 2017-08-01}

intervals: [60, 120, 180, 240]
output: ../runs/google_analytics
