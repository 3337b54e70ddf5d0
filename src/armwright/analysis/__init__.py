"""Questions about a model: is it sound, and how does it compare with another?"""
