"""Take users from a request or a file, through the policy, into the ledger."""
