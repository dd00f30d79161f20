# The password gets a new place and a new text around it, and a salted hash has something new to cover.
reports: true
database: db-2
login: second-password
