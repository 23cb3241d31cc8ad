"""The grader behind `sncd grade`. It stays beside the model answers, outside the package that students get."""
