apiVersion: v2
name: release
version: 1.0.0
description: Shows what a chart sees of its release and its cluster, and takes values in each way.
