"""The guard around tool calls: policies, approvals, timeouts and the effect ledger."""
