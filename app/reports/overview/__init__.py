"""The overview: one page that says what to use, shows the evidence, and says where the money goes."""
