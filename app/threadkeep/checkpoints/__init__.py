"""LangGraph's PostgreSQL saver, extended to batch its writes and to store messages and large values once.

`checkpoints`, `checkpoint_blobs` and `checkpoint_writes` are the tables of langgraph-checkpoint-postgres.
Rows that it wrote open unchanged. It can't open ours, which differ in these ways:

- `checkpoint_messages` has a row for each message: the thread, a number that counts up, and the serializer's
  type and bytes. An edited message is a new row. A span is the first and last number of a stretch of them,
  so a transcript that only grows is one span. Each edit, removal or message of a subgraph adds another.
- A blob or write of type `packed` is the msgpack of a value with spans in place of its lists of messages.
  `packing` has the shape. `threads.state`, `runs.output` and `values` events hold the same shape as JSON.
- A blob, write or message of type `parted` is a value of `parts.LARGE` bytes or more. It starts with the id
  of a row of `checkpoint_parts`. In a blob or write, the msgpack of its spans follows.
- A part's id is a digest of its thread and content. To join a part, insert each one in its `uses` into its
  `blob`, at the matching place in `offsets`. Parts stay until a pruning, a deletion or a rollback.
- A checkpoint's `message_spans` covers the messages of all its channels, so that one statement reads them.
- `run_id` in `checkpoint_writes` and `checkpoint_parts` is the run that wrote the row, for a rollback.
- A plain value that jsonb would refuse or change, such as NaN or text with U+0000, goes to a blob.
- An object of a class that LangGraph doesn't count as safe has one more item in its msgpack extension:
  its seal (`db.seals`), whose key is in the table `seal_key`.

Still stored whole are a run's input in its own row, its metadata in each checkpoint, and, until they expire,
the events of modes other than `values`, `updates`, `tasks`, `checkpoints` and `debug`.
"""
