"""Our tasks, with their shifts, behind other libraries' interfaces."""
