from plan.samplers.conftest import feed, served

__all__ = ["feed", "served"]
