"""HTTP. Each protocol has a folder, and only translates between its wire format and `service`."""
