# The certificate no longer fits.
host: store.example.test
