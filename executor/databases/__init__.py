"""Talks to PostgreSQL, MySQL and MariaDB. The `sql` step, tenant queries and `doctor` use it.

script.py splits text into statements, and syntax.py quotes the values in it. session.py says what a session
does, and postgres.py and mysql.py implement that. pool.py hands sessions out.
"""
