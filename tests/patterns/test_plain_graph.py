def test_a_compiled_graph_answers_on_a_thread(server, client):
    thread = server.thread()
    server.wait(thread, "echo", "Hello")
    messages = client.threads.get_state(thread)["values"]["messages"]
    assert [message["content"] for message in messages] == ["Hello", "You said: Hello"]
