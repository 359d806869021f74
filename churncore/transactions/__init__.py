"""From a transaction log to dated snapshots of its customers: lines, histories, snapshots."""
