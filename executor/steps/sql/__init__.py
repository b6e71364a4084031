"""`sql`: run statements in a tenant's PostgreSQL or MySQL database.

Start with step.py. change.py applies and undoes a step's statements once, by the receipts of receipts.py.
script.py splits the text into statements. pool.py hands out sessions, and session.py says what they do.
"""
