"""ENVI headers as text, written apart from the reader so that each can test the other."""

from pathlib import Path

from fusion.simulate.board import Board


def layout_fields(size: tuple[int, int], bands: int, data_type: int) -> dict[str, object]:
    return {
        "samples": size[1],
        "lines": size[0],
        "bands": bands,
        "data type": data_type,
        "interleave": "bil",
        "byte order": 0,
    }


def cube_fields(board: Board) -> dict[str, object]:
    return {
        "description": "{Simulated board}",
        **layout_fields(board.size, len(board.wavelengths), data_type=4),
        "header offset": 0,
        "wavelength units": "Nanometers",
        "wavelength": "{\n" + ",\n".join(map(str, board.wavelengths)) + "\n}",
    }


def write_header(path: Path, fields: dict[str, object]) -> None:
    lines = [f"{key} = {value}\n" for key, value in fields.items()]
    path.write_text("ENVI\n" + "".join(lines), encoding="ascii")
