apiVersion: v2
name: hooks
version: 1.0.0
description: Has hooks of each event, with weights and delete policies.
