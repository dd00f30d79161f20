apiVersion: v2
name: generated
version: 1.0.0
description: Generates a value of each sort.
