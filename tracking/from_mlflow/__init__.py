"""What users already keep in MLflow: runs, evaluations, traces and feedback. Their store is only ever read."""
