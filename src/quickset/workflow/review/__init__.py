"""What a model review asks: which model is better, and have the rows changed?"""
