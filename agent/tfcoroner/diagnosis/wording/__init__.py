"""The sentences and advice that several verdicts share."""
