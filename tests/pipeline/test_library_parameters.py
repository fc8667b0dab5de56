"""The parameters of external regressors, the types of their ranges, and errors in plugins and YAML tags."""

import re
import sys
from types import ModuleType

import pytest
from sklearn.base import BaseEstimator, RegressorMixin

from runoff_cli.config.model_settings import build_model_spec, validate_models
from runoff_cli.config.yaml_text import parse_yaml
from runoff_cli.errors import UserError
from runoff_cli.runtime import plugins

LIGHTGBM, XGBOOST = "lightgbm.LGBMRegressor", "xgboost.XGBRegressor"


class XGBRegressor(RegressorMixin, BaseEstimator):
    """A stub with the signature style of XGBoost: defaults of None, annotations and `**kwargs`."""

    __module__ = "xgboost"

    def __init__(
        self,
        reg_alpha: float | None = None,
        min_child_weight: float | None = None,
        max_depth: int | None = None,
        **kwargs,
    ):
        self.reg_alpha, self.min_child_weight, self.max_depth = reg_alpha, min_child_weight, max_depth
        self.kwargs = kwargs


@pytest.fixture(autouse=True)
def install_xgboost_stub(monkeypatch):
    module = ModuleType("xgboost")
    module.XGBRegressor = XGBRegressor
    monkeypatch.setitem(sys.modules, "xgboost", module)


def build_spec(**settings):
    return build_model_spec("custom", validate_models({"custom": settings})["custom"])


def wrap_in_pipeline(estimator):
    return {"estimator": "sklearn.compose.TransformedTargetRegressor", "regressor": {"estimator": estimator}}


@pytest.mark.parametrize(
    "settings",
    [
        {"estimator": LIGHTGBM, "max_bin": "255 forcedsplits_filename=splits.json"},
        {"estimator": LIGHTGBM, "objective": ["huber", "huber\talpha=2"]},
        {"estimator": LIGHTGBM, "max_bin": [[255, "3\nmax_depth=2"]]},
        wrap_in_pipeline(LIGHTGBM) | {"regressor__boosting_type": "gbdt max_depth=2"},
    ],
)
def test_lightgbm_value_cannot_contain_another_parameter(settings):
    with pytest.raises(ValueError, match="split into several parameters"):
        build_spec(**settings)


@pytest.mark.parametrize("name", ["quantile_alpha", "tweedie_variance_power", "eta", "lambda", "huber_slope"])
def test_xgboost_receives_its_keyword_parameters(name):
    spec = build_spec(estimator=XGBOOST, **{name: 0.5})
    assert spec.build_estimator(spec.search.get_first_candidate(), 0).build_regressor().kwargs == {name: 0.5}


def test_unknown_xgboost_keyword_is_an_error():
    with pytest.raises(ValueError, match="unknown parameter"):
        build_spec(estimator=XGBOOST, etta=0.5)


@pytest.mark.parametrize(
    ("settings", "name", "type_name"),
    [
        ({"estimator": XGBOOST}, "reg_alpha", "continuous"),
        ({"estimator": XGBOOST}, "min_child_weight", "continuous"),
        ({"estimator": XGBOOST}, "lambda", "continuous"),
        ({"estimator": XGBOOST}, "max_depth", "integer"),
        ({"estimator": LIGHTGBM}, "lambda_l1", "continuous"),
        ({"estimator": LIGHTGBM}, "min_split_gain", "continuous"),
        ({"estimator": LIGHTGBM}, "max_bin", "integer"),
        ({"estimator": "sklearn.svm.SVR"}, "gamma", "continuous"),
        ({"estimator": "sklearn.ensemble.RandomForestRegressor"}, "min_impurity_decrease", "continuous"),
        ({"estimator": "sklearn.ensemble.RandomForestRegressor"}, "max_features", "integer"),
        (wrap_in_pipeline("sklearn.svm.SVR"), "regressor__C", "continuous"),
        (wrap_in_pipeline("sklearn.svm.SVR"), "regressor__degree", "integer"),
    ],
)
def test_range_has_the_type_of_its_parameter(settings, name, type_name):
    spec = build_spec(**settings, search="de", **{name: [2, 5]})
    assert spec.search.describe_space()[name] == f"2 to 5 ({type_name})"


def test_plugin_option_in_the_error_loads_an_installed_module(tmp_path, monkeypatch):
    (tmp_path / "installed_models.py").write_text("class Model: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(plugins, "_plugin_modules", set())
    with pytest.raises(UserError, match=r"no such file.*--plugin installed_models\.$"):
        plugins.load_plugin("installed_models.py")
    with pytest.raises(ValueError, match="--plugin") as error:
        plugins.import_class("installed_models.Model")
    assert "installed_models" not in sys.modules
    plugins.load_plugin(re.search(r"--plugin (\S+)\.$", str(error.value))[1])
    assert plugins.import_class("installed_models.Model").__name__ == "Model"


@pytest.mark.parametrize("value", ["!!bool maybe", "!!int many", "!!float ''", "!!timestamp soon"])
def test_value_that_contradicts_its_yaml_tag_is_an_error(value):
    with pytest.raises(UserError, match=f"a.yaml, line 2: the value does not match its tag {value.split()[0]}"):
        parse_yaml(f"name: a\nkey: [{value}]\n", "a.yaml")
