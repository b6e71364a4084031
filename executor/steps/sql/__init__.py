"""`sql`: run statements in a tenant's database.

Start with step.py. change.py applies and undoes a step's statements once, by the receipts of receipts.py.
detached.py does that for statements outside a transaction.
"""
