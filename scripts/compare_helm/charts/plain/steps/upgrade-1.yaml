tag: 2
