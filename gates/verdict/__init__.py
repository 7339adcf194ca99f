"""From evidence to a verdict, and from verdicts to advice. Every way in ends here."""
