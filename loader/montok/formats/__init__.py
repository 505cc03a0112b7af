"""What tokenizer files hold, as bytes in and bytes out. Nothing here touches a file."""
