tag: 3
