import hashlib

from drise_lit.utils.hashing import compute_digest, compute_function_digest


def create_scaler(factor):
    def scale(value):
        return factor * value

    return scale


def test_digest_is_sha256_of_bytes_and_reprs():
    expected = hashlib.sha256(b"raw'text'[1, 2.0]").hexdigest()
    assert compute_digest(b"raw", "text", [1, 2.0]) == expected


def test_function_digest_depends_on_closure_and_settings():
    digest = compute_function_digest(create_scaler(2), {"value": 1})
    assert compute_function_digest(create_scaler(2), {"value": 1}) == digest
    assert compute_function_digest(create_scaler(3), {"value": 1}) != digest
    assert compute_function_digest(create_scaler(2), {"value": 4}) != digest
