"""The record, how a session is derived from it, prices, and the reasons for leaving one out."""
