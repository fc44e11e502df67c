"""Learning a site: by `flowwarden learn`, and by the workers themselves.

sampler → (the sample topic) → coverage → learner → job, in a process of its own → the registry
"""
