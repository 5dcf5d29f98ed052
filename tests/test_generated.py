from scripts.generate_params import generated_files


def test_signatures_and_reference_follow_the_rust_parameter_list():
    for path, text in generated_files().items():
        assert path.read_text(encoding="utf-8") == text, "run python scripts/generate_params.py"
