"""The policy file, Cedar validation and evaluation, and trusted records."""
