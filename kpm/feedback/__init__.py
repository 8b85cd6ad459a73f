"""Kinds of feedback: what each reads, and the fields in which its results are told."""
