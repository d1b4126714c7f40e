"""The thread protocol of `@langchain/react` and the SDKs, apart from its transport."""
