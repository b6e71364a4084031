"""Which version of each plan name each tenant has. The ledger's commits write the records that this reads."""
