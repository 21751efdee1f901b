"""An o200k-like token count that needs no tokenizer."""

_MARKS = bytes(byte for byte in range(256) if not (chr(byte).isascii() and (chr(byte).isalpha() or byte == 32)))


def estimate_text(text: str) -> int:
    data = text.encode("utf-8", "surrogatepass")
    letters = len(data.translate(None, _MARKS))
    return (letters * 21 + (len(data) - letters) * 55 + 99) // 100
