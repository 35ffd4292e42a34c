"""How a method reaches into any model: its anatomy, copies and norm modes."""
