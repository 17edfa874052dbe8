from tests.gate.policy.conftest import evaluator, one_rule

__all__ = ["evaluator", "one_rule"]
