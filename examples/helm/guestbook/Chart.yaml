apiVersion: v2
name: guestbook
description: A web server with a generated password, a hook and a test
version: 0.1.0
