"""The thread protocol of `@langchain/react` and the SDKs: commands in, one stream of events out."""
