c.LabApp.default_url = "/lab/tree/notebooks/01_tour.ipynb"  # noqa: F821
