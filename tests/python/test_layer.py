import membudget
from common import differing_fields


def test_a_run_has_the_headers_fields():
    assert differing_fields(membudget.LayerRun, "mb_layer_run") == {"full_in_llama_cpp"}
