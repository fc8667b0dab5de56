"""Fitted states of the statistical models, as arrays.

No module here imports scikit-learn, so a saved model loads quickly.
"""
