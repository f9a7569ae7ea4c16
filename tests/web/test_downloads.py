import pytest

from quickset.web.models.downloads import source_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("churn-2", "churn_2"),
        ("Ventes été", "Ventes_ete"),
        ("модель 3", "Model_3"),
        ("模型", "Model"),
    ],
)
def test_a_class_is_named_after_its_model_in_any_script(name, expected):
    assert source_name(name) == expected
