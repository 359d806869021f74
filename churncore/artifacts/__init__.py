"""The formats that the stages store and exchange: records, summaries and model manifests."""
