apiVersion: v2
name: plain
version: 1.0.0
description: Has no hooks, and renders the same each time.
